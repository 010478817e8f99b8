(** What a thread remembers of its past: how many things it has done and, for each mark, how often it
    came there, when it last did, and with what offset and value. The generator follows these as ghosts. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Import Proof.GeneratorSound Proof.Pairs.
Import ListNotations.
Local Open Scope positive_scope.
Local Open Scope Z_scope.

(** Tells returns, block barriers, warp operations and memory operations apart, and those by their sites. *)
Definition mark := positive.
Definition returning : mark := xH.
Definition barrier_at (s : site) : mark := s~0~1.
Definition warp_at (s : site) : mark := s~1~1.
Definition operation_at (s : site) : mark := xO s.

Definition mark_of (a : action) : option mark :=
  match a with
  | Accessed s _ _ _ _ _ _ _ | Fenced s _ _ => Some (operation_at s)
  | Arrived s WholeBlock _ _ _ => Some (barrier_at s)
  | Arrived s (Lanes _ _) _ _ _ => Some (warp_at s)
  | Returned => Some returning
  | _ => None
  end.

Definition marked (m : mark) (a : action) : bool :=
  match mark_of a with Some other => Pos.eqb other m | None => false end.

Definition offset_in (a : action) : Z := match a with Accessed _ _ _ _ offset _ _ _ => offset | _ => 0 end.

(** The value read, for a store the value written, and for a warp operation the offer. *)
Definition value_in (a : action) : Z :=
  match a with
  | Accessed _ Write _ _ _ _ _ v | Accessed _ _ _ _ _ _ v _ | Arrived _ (Lanes _ _) _ v _ => v
  | _ => 0
  end.

Definition clock : positive := xH.
Definition visits (m : mark) : positive := m~0~0.
(** The clock just after the last visit, and 0 before the first. *)
Definition stamp (m : mark) : positive := m~1~0.
Definition last_offset (m : mark) : positive := m~0~1.
Definition last_value (m : mark) : positive := m~1~1.

Definition note (so_far : positive -> Z) (a : action) (ghost : positive) : Z :=
  match ghost with
  | xO (xO m) => if marked m a then so_far ghost + 1 else so_far ghost
  | xO (xI m) => if marked m a then so_far clock + 1 else so_far ghost
  | xI (xO m) => if marked m a then offset_in a else so_far ghost
  | xI (xI m) => if marked m a then value_in a else so_far ghost
  | _ => so_far ghost + 1
  end.

Definition history (actions : list action) : positive -> Z := fold_left note actions (fun _ => 0).

Lemma history_last actions a : history (actions ++ [a]) = note (history actions) a.
Proof. apply fold_left_app. Qed.

Lemma history_clock actions : history actions clock = Z.of_nat (length actions).
Proof.
  induction actions as [| a actions step] using rev_ind; [reflexivity|].
  rewrite history_last, app_length, Nat2Z.inj_add, <- step. reflexivity.
Qed.

Lemma history_visits m actions : history actions (visits m) = Z.of_nat (length (filter (marked m) actions)).
Proof.
  induction actions as [| a actions step] using rev_ind; [reflexivity|].
  rewrite history_last, filter_app, app_length. simpl. fold (visits m). destruct (marked m a); simpl; lia.
Qed.

Lemma history_stamp m actions : 0 <= history actions (stamp m) <= Z.of_nat (length actions).
Proof.
  induction actions as [| a actions step] using rev_ind; [easy|].
  rewrite history_last, app_length. simpl. fold (stamp m). rewrite history_clock. destruct (marked m a); lia.
Qed.

Lemma history_grows m actions more :
  history actions (visits m) <= history (actions ++ more) (visits m) /\
  history actions (stamp m) <= history (actions ++ more) (stamp m).
Proof.
  split; [rewrite !history_visits, filter_app, app_length; lia|].
  induction more as [| a more step] using rev_ind; [now rewrite app_nil_r|].
  rewrite app_assoc, history_last. simpl. fold (stamp m). rewrite history_clock.
  generalize (history_stamp m (actions ++ more)). destruct (marked m a); lia.
Qed.

Lemma history_visited m actions a more : marked m a = true ->
  history actions (visits m) < history (actions ++ a :: more) (visits m) /\
  Z.of_nat (length actions) < history (actions ++ a :: more) (stamp m).
Proof.
  intros here. generalize (history_grows m (actions ++ [a]) more).
  rewrite <- app_assoc, history_last. simpl. fold (visits m). rewrite here, history_clock. lia.
Qed.

Lemma last_visit m actions : 0 < history actions (stamp m) ->
  exists earlier a later, actions = earlier ++ a :: later /\ marked m a = true /\
    history actions (stamp m) = Z.of_nat (length earlier) + 1 /\
    history actions (visits m) = history earlier (visits m) + 1 /\
    history actions (last_offset m) = offset_in a /\ history actions (last_value m) = value_in a.
Proof.
  induction actions as [| a actions step] using rev_ind; [easy|].
  rewrite history_last. simpl. destruct (marked m a) eqn:here.
  - exists actions, a, []. now rewrite history_clock.
  - intros (earlier & b & later & -> & found)%step. exists earlier, b, (later ++ [a]). now rewrite <- app_assoc.
Qed.

(** * The same, from the program text *)

(** An action of this statement, right in all that does not depend on the registers. *)
Definition sample (s : stmt) : action :=
  match s, access_of s with
  | _, Some (site, k, a) => Accessed site k (qualifiers a) (target a) 0 (width a) 0 0
  | Fence site o among, _ => Fenced site o among
  | Meet site _ None what _ _, _ => Arrived site WholeBlock what 0 0
  | Meet site _ (Some _) what _ _, _ => Arrived site (Lanes 0 what) what 0 0
  | Return, _ => Returned
  | _, _ => Left 0
  end.

Lemma sample_access s site k a :
  access_of s = Some (site, k, a) -> sample s = Accessed site k (qualifiers a) (target a) 0 (width a) 0 0.
Proof. destruct s; try discriminate; now intros [= <- <- <-]. Qed.

Definition on_entering : expr -> expr := rename (fun e => match e with Var x => Var x~0~1 | _ => e end).

Definition offset_term (s : stmt) : expr :=
  match access_of s with Some (_, _, a) => on_entering (address a) | None => Const 0 end.

Definition value_term (s : stmt) : expr :=
  match s with
  | Load _ x _ | Update _ x _ _ _ => Var x~0~0
  | Store _ a e => Wrap (8 * width a) false (on_entering e)
  | Meet _ _ (Some _) _ offer _ => on_entering offer
  | _ => Const 0
  end.

Definition remember (s : stmt) (ghost : positive) : option expr :=
  let next g := Binary OAdd (Var g~1~0) (Const 1) in
  let at_mark m (e : expr) := if marked m (sample s) then Some e else None in
  match ghost with
  | xO (xO m) => at_mark m (next ghost)
  | xO (xI m) => at_mark m (next clock)
  | xI (xO m) => at_mark m (offset_term s)
  | xI (xI m) => at_mark m (value_term s)
  | _ => Some (next ghost)
  end.

Section Thread.
  Variable c : context.

  Lemma sample_mark m : faithful c m -> mark_of (sample (doing m)) = mark_of (performed m).
  Proof.
    unfold faithful. destruct (performed m); try now intros ->.
    - intros (a & access & _). now rewrite (sample_access _ _ _ _ access).
    - now intros (x & [] & ? & ? & -> & -> & _).
    - now intros (? & -> & _).
  Qed.

  Lemma terms_of_transition m ghost ghost' :
    faithful c m ->
    let states := both_states (store_of (on_exit m) ghost') (store_of (on_entry m) ghost) 0 in
    eval c states (offset_term (doing m)) = offset_in (performed m) /\
      eval c states (value_term (doing m)) = value_in (performed m).
  Proof.
    intros true_to states.
    assert (entering : forall e, eval c states (on_entering e) = eval c (get (on_entry m)) e)
      by (apply rename_eval; now intros []).
    revert true_to. unfold faithful. destruct (performed m); try now intros ->.
    - intros (a & access & -> & -> & -> & -> & values). unfold offset_term. rewrite access, entering.
      split; [reflexivity|]. destruct (doing m) as [| | | | | | | ? ? ? ? [] | | | | | | | | |]; try easy;
        injection access as <- <- <-; cbn [value_term eval value_in]; rewrite ?entering; symmetry; apply values.
    - intros (x & [] & ? & ? & -> & -> & -> & _); split; [reflexivity | apply entering | reflexivity ..].
    - now intros (? & -> & _).
  Qed.

  Theorem ghosts_remember log : Forall (faithful c) log ->
    forall g, ghosts c remember log g = history (map performed log) g.
  Proof.
    induction log as [| m log step] using rev_ind; [reflexivity|].
    intros [earlier true_to%Forall_inv]%Forall_app g. specialize (step earlier).
    rewrite ghosts_last, map_app. simpl map. rewrite history_last. unfold advance, remember, note, marked.
    rewrite (sample_mark _ true_to).
    destruct (terms_of_transition m (ghosts c remember log) (ghosts c remember log) true_to).
    destruct g as [[here|here|]|[here|here|]|];
      try destruct (match mark_of (performed m) with Some _ => _ | None => _ end);
      try assumption; simpl; now rewrite step.
  Qed.
End Thread.
