(** One thread goes round for ever if it comes back to a state that it was in ([cycle_goes_on]). Registers and
    buffers that never decide what it does are left out of that state, so a sum or a count of attempts may grow. *)

From Coq Require Import ZArith Bool Lia List FMapPositive.
From Cuq Require Export Kernel.Execution Witness.Bytes Common.Table Common.Node.
From Cuq Require Import Arith.Terms Proof.Transitions.
Import ListNotations.
Local Open Scope Z_scope.

(** * Equal states *)

Definition expr_eq_dec (a b : expr) : {a = b} + {a <> b}.
Proof. repeat decide equality. Defined.

Definition stmt_eq_dec (a b : stmt) : {a = b} + {a <> b}.
Proof. pose proof expr_eq_dec. pose proof Pos.eq_dec. pose proof Z.eq_dec. repeat decide equality. Defined.

Definition frame_eq_dec (a b : frame) : {a = b} + {a <> b}.
Proof. pose proof stmt_eq_dec. repeat decide equality. Defined.

Fixpoint same_registers (a b : registers) : bool :=
  match a, b with
  | PositiveMap.Leaf _, PositiveMap.Leaf _ => true
  | PositiveMap.Node l v r, PositiveMap.Node l' v' r' =>
      match v, v' with Some v, Some v' => v =? v' | None, None => true | _, _ => false end &&
      same_registers l l' && same_registers r r'
  | _, _ => false
  end.

(** With [&&] the frames, which are slow to compare, would be compared at every step. *)
Definition same_state (a b : state) : bool :=
  if same_registers (values a) (values b) then if list_eq_dec frame_eq_dec (todo a) (todo b) then true else false
  else false.

Lemma same_state_eq a b : same_state a b = true -> a = b.
Proof.
  destruct a as [frames a], b as [others b]. intros [Same Frames]%andb_prop. cbn [values todo] in *.
  destruct (list_eq_dec _ _ _) as [<- |]; [f_equal | easy]. revert b Same.
  induction a as [| l IHl v r IHr]; intros [| l' v' r']; try easy. intros [[Here ->%IHl]%andb_prop ->%IHr]%andb_prop.
  destruct v, v'; try easy. now apply Z.eqb_eq in Here as ->.
Qed.

(** * Finding a cycle, as Brent does *)

Section Search.
  Variable next : state -> option state.

  Inductive leads_to : state -> state -> Prop :=
  | leads_once a b : next a = Some b -> leads_to a b
  | leads_on a b c : leads_to a b -> leads_to b c -> leads_to a c.

  Definition is_endless (now : state) : Prop := exists mark, leads_to now mark /\ leads_to mark mark.

  Lemma endless_goes_on now : is_endless now -> exists later, next now = Some later /\ is_endless later.
  Proof.
    assert (First : forall a c, leads_to a c -> exists b, next a = Some b /\ (b = c \/ leads_to b c)).
    { induction 1 as [| a b c _ (first & ? & [-> | ?]) ? _]; eauto using leads_on. }
    intros (mark & (later & ? & [-> | ?])%First & ?); unfold is_endless; eauto.
  Qed.

  Inductive cycle_search := Again | Elsewhere (now : state) | Ended.

  Fixpoint look_for (mark : state) (depth : nat) (now : state) : cycle_search :=
    match depth with
    | O => match next now with Some later => if same_state later mark then Again else Elsewhere later | None =>
      Ended end
    | S less => match look_for mark less now with Elsewhere later => look_for mark less later | other => other end
    end.

  Lemma look_for_sound mark depth : forall now,
    match look_for mark depth now with Again => leads_to now mark | Elsewhere later => leads_to now later | Ended =>
      True end.
  Proof.
    induction depth as [| less IH]; intros now; cbn [look_for].
    - destruct (next now) eqn:Step; [| easy].
      destruct (same_state _ _) eqn:Same; [apply same_state_eq in Same as ->|]; now constructor.
    - pose proof (IH now). destruct (look_for mark less now) as [| later |]; auto. specialize (IH later).
      destruct (look_for mark less later); eauto using leads_on.
  Qed.

  Fixpoint finds_cycle (rounds depth : nat) (now : state) : bool :=
    match rounds with
    | O => false
    | S fewer => match look_for now depth now with Again => true | Elsewhere later =>
      finds_cycle fewer (S depth) later | Ended => false end
    end.

  Lemma finds_cycle_sound rounds : forall depth now, finds_cycle rounds depth now = true -> is_endless now.
  Proof.
    induction rounds as [| fewer IH]; [easy|]. intros depth now. cbn [finds_cycle].
    pose proof (look_for_sound now depth now). destruct (look_for _ _ _); [now exists now | | easy].
    intros (mark & ? & ?)%IH. exists mark. eauto using leads_on.
  Qed.
End Search.

(** * One thread, with memory held still *)

Section Thread.
  Variables (c : context) (ignored : register -> bool) (changing : buffer -> bool).
  (** The bytes of the other buffers, and the meetings that the thread may go to. *)
  Variables (bytes : buffer -> Z -> Z) (may_meet : group -> collective -> bool).

  Definition stored (b : buffer) (offset width : Z) : Z := assemble (map (bytes b) (range offset width)).

  Definition reads_stored (a : action) : Prop :=
    match a with
    | Accessed _ (Read | Atom | Red) _ b offset width read _ => changing b = false -> read = stored b offset width
    | _ => True
    end.

  Definition preserves_memory (a : action) : bool :=
    match a with
    | Accessed _ Read _ _ _ _ _ _ | Fenced _ _ _ | Left _ => true
    | Accessed _ _ _ b offset width _ written =>
        changing b || forallb (fun at_ => byte_of written (at_ - offset) =? bytes b at_) (range offset width)
    | Arrived _ g what _ _ => may_meet g what
    | _ => false
    end.

  Fixpoint watched (e : expr) : bool :=
    match e with
    | Var x => negb (ignored x)
    | Binary _ a b | Float _ _ a b => watched a && watched b
    | Count _ a | Wrap _ _ a => watched a
    | Select test a b => watched test && watched a && watched b
    | _ => true
    end.

  Definition receiver (f : frame) : option register :=
    match f with
    | Do (Assign x _ | Havoc x _ | Load _ x _ | Update _ x _ _ _) => Some x
    | Waiting x => x
    | _ => None
    end.

  Definition discards (f : frame) : bool := match receiver f with Some x => ignored x | None => true end.

  (** Nothing that is left out bears on the branch taken, the meeting, or what is watched. *)
  Definition is_settled (f : frame) : bool :=
    let still a := negb (changing (target a)) && watched (address a) in
    match f with
    | Do (Assign _ e) => discards f || watched e
    | Do (Assume e | If e _ _ | Meet _ _ (Some e) _ _ _) => watched e
    | Do (Load _ _ a) => discards f || still a
    | Do (Store _ a e) => changing (target a) || watched (address a) && watched e
    | Do (Update _ x a e _) => if ignored x then changing (target a) else still a && watched e
    | _ => discards f
    end.

  Definition input (f : frame) (r : registers) : Z :=
    match f with
    | Do (Load _ _ a | Update _ _ a _ _) => if discards f then 0 else stored (target a) (eval c (get r) (address a))
      (width a)
    | _ => 0
    end.

  Definition outline_step (now : state) : option state :=
    match todo now with
    | f :: _ =>
        match step c now (input f (values now)) with
        | Some (a, next) =>
            if is_settled f && forallb preserves_memory (emitted a)
            then Some (if discards f then State (todo next) (values now) else next) else None
        | None => None
        end
    | [] => None
    end.

  Definition agree (r outline : registers) : Prop := forall x, ignored x = false -> get r x = get outline x.

  Definition is_in_cycle (now : state) : Prop :=
    exists outline, agree (values now) outline /\ is_endless outline_step (State (todo now) outline).

  Lemma watched_eval r outline e : agree r outline -> watched e = true -> eval c (get r) e = eval c (get outline) e.
  Proof.
    intros Agree. induction e; simpl; rewrite ?andb_true_iff, ?negb_true_iff; intros Watched;
      rewrite ?IHe, ?IHe1, ?IHe2, ?IHe3 by tauto; auto.
  Qed.

  Lemma agree_set r outline x v : agree r outline -> agree (set r x v) (set outline x v).
  Proof. intros Agree y Watched. rewrite !get_set. destruct (Pos.eqb y x); auto. Qed.

  Lemma agree_ignored r outline x v : agree r outline -> ignored x = true -> agree (set r x v) outline.
  Proof. intros Agree Ignored y Watched. rewrite get_set. destruct (Pos.eqb_spec y x); [congruence | auto]. Qed.

  Lemma fits_zero bits v : fits bits v = true -> fits bits 0 = true.
  Proof. unfold fits. rewrite !andb_true_iff, !Z.leb_le, !Z.ltb_lt. lia. Qed.

  Local Ltac unfold_step Step :=
    unfold outline_step, step in Step; cbn [todo values is_settled discards receiver input] in Step;
    repeat match type of Step with
           | context [if ignored ?x then _ else _] => destruct (ignored x) eqn:?
           | context [if fits ?bits ?v then _ else _] => destruct (fits bits v) eqn:?
           | context [if truth ?v then Some _ else None] => destruct (truth v) eqn:?
           end; try discriminate;
    try match type of Step with (if ?test then _ else _) = _ => destruct test eqn:Allowed; [| discriminate] end;
    try injection Step as <-;
    cbn [forallb emitted preserves_memory orb] in *; rewrite ?andb_true_r, ?andb_true_iff, ?negb_true_iff in *.

  Lemma cycle_can_step now : is_in_cycle now -> step c now 0 <> None.
  Proof.
    destruct now as [frames r]. intros (outline & Agree & (later & Step & _)%endless_goes_on). cbn [todo values] in *.
    destruct frames as [| [[] | |] rest]; try discriminate; unfold_step Step; unfold step; cbn [todo values];
      try (erewrite fits_zero by eassumption; discriminate).
    rewrite (watched_eval _ _ _ Agree Allowed). now destruct (truth _).
  Qed.

  Theorem cycle_goes_on now v a next : is_in_cycle now -> step c now v = Some (a, next) ->
    Forall reads_stored (emitted a) ->
    is_in_cycle next /\ forallb preserves_memory (emitted a) = true.
  Proof.
    destruct now as [frames r]. intros (outline & Agree & (later & Step & Endless)%endless_goes_on) Real Truthful.
    cbn [todo values] in *.
    enough (todo next = todo later /\ agree (values next) (values later) /\
      forallb preserves_memory (emitted a) = true) as (Same & ? & ?).
    { split; [exists (values later); rewrite Same; now destruct later | assumption]. }
    clear Endless. pose proof (fun e => watched_eval r outline e Agree) as Equal. unfold step in Real.
    cbn [todo values] in Real.
    destruct frames as [| [[| | | | | | | | | ? ? [mask|] ? ? ? | | | | | | |] | | [x|]] rest]; try discriminate;
      try destruct (fits _ v); try destruct (truth (eval c (get r) e)) eqn:Test; try discriminate;
        injection Real as <- <-;
      try apply Forall_inv in Truthful; try destruct reduction; unfold_step Step; cbn [todo values reads_stored] in *;
      rewrite <- ?Equal, ?Test in * by tauto; auto using agree_set, agree_ignored; try easy.
    all: destruct (changing _); cbn [orb] in *; rewrite ?andb_true_iff in *; try (now intuition);
      try rewrite (Truthful eq_refl); rewrite <- ?Equal in Allowed by tauto; intuition auto using agree_set,
        agree_ignored.
    all: now rewrite (watched_eval _ _ e (agree_set _ _ _ _ Agree)).
  Qed.
End Thread.
