(** Meetings alone never hang a kernel whose masks are nested: in the block of a blocked thread, some thread is
    neither blocked nor has returned ([someone_is_running]). Mirrored by [cuq_lsp/prove/progress/masks.py].

    Without divergence, a thread that is missed at one meeting is not waiting for the other thread at its own. So
    its mask is a narrower one, and that cannot go on for ever. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Progress.Fairness Proof.Convergence Protocol.Barriers.
Import ListNotations.

Lemma arrival_unique X e s g n s' h m : arrival X e s g n -> arrival X e s' h m -> s' = s /\ h = g /\ m = n.
Proof. intros [(? & ? & ? & First) ->] [(? & ? & ? & Second) ->]. rewrite First in Second.
now injection Second as <- <-. Qed.

Lemma names_shared g t u v : names g t u -> names g t v -> names g u v.
Proof. unfold names. destruct g; intuition congruence. Qed.

Section Execution.
  Variables (k : kernel) (X : execution).
  Hypothesis executed : executes X k.

  Lemma last_or_left e s g n : arrival X e s g n ->
    e = last_of X (thread_of e) \/ exists v, action_at X (Event (thread_of e) (S (index_of e))) = Some (Left v).
  Proof.
    intros [(? & ? & ? & (past & rest & Trace & Index)%nth_error_split) _]. destruct e as [t i]. simpl in *. subst i.
    unfold last_of, action_at. cbn [thread_of index_of]. destruct rest as [| next rest]; [left | right].
    - now rewrite Trace, last_length.
    - destruct (threads_run _ _ executed t) as [now Runs].
      destruct (proj1 (runs_adjacent _ _ _ _ Runs _ _ _ _ Trace) eq_refl) as [v ->]. exists v.
      now rewrite Trace, nth_error_app2, Nat.sub_succ_l, Nat.sub_diag by lia.
  Qed.

  (** Had [t] been to the meeting at which [u] is blocked, it would still be there. *)
  Lemma misses_back t u s h n : misses X (last_of X t) u -> blocked X u -> arrival X (last_of X u) s h n ->
    names h u t -> misses X (last_of X u) t.
  Proof.
    intros (s0 & g & i & Waits & _ & Names & Absent) (v &
      (? & ? & ? & Same & Launched & Awaited & Away) & Running) Arrival Back.
    destruct (arrival_unique _ _ _ _ _ _ _ _ Arrival Same) as (-> & -> & ->). exists s, h, n. split; [assumption|].
    split; [destruct Waits as [(? & ? & ? & Action) _]; now apply (action_launched _ _ executed) in Action|].
    split; [assumption|]. intros f Of (_ & s1 & s2 & j & Own & Theirs & Sites).
    destruct (last_or_left _ _ _ _ Theirs) as [Last | [got Left_]].
    - rewrite Last, Of in Theirs. destruct (arrival_unique _ _ _ _ _ _ _ _ Waits Theirs) as (-> & -> & ->).
      apply (Absent (last_of X u) eq_refl). split; [assumption|]. exists s0, s1, i. do 2 (split; [assumption|]).
      intros Whole. symmetry. auto.
    - pose proof Theirs as [(? & ? & ? & Action) _].
      destruct (proj1 (meetings_completed _ _ executed _ _ _ _ _ _ _ Action Left_) v Launched)
        as [(f' & Of' & _ & s3 & s4 & j' & Again & Came & Sites') | Gone]; [| | contradiction].
      + rewrite Of. eapply names_shared; eassumption.
      + destruct (arrival_unique _ _ _ _ _ _ _ _ Theirs Again) as (-> & _ & ->). apply (Away f' Of').
        split; [now rewrite Of'|]. exists s1, s4, j. do 2 (split; [assumption|]). intros Whole.
        now rewrite Sites, Sites'.
  Qed.
End Execution.

(** * Nested masks *)

Local Open Scope Z_scope.

Definition mask_in (d : description) : option (option expr) :=
  match statement d with Meet _ _ (Some mask) _ _ _ => Some (term_of (earlier d) mask) | _ => None end.

Definition lists_masks (masks : list expr) (ds : list description) : bool :=
  forallb (fun d => match mask_in d with
                    | Some (Some m) => existsb (expr_eqb m) masks
                    | Some None => false
                    | None => true
                    end) ds.

(** If the first thread names the second in [narrow], the second names the first in [wide]. *)
Definition nesting_goal (k : kernel) (wide narrow : expr) : goal :=
  let has thread mask lane := has_lane (thread mask) (lane lane_term) in
  [negation (has of_second wide of_first); has of_second wide of_second; has of_first narrow of_second;
   has of_first narrow of_first; alike warp_term] ++ in_one_block ++ two_threads k.

(** The widest masks come first. *)
Definition nesting_goals (k : kernel) (masks : list expr) : list goal :=
  flat_map (fun '(wide, narrow) => if names_every_lane wide then [] else [nesting_goal k wide narrow]) (pairs_of masks).

Lemma pairs_in_order {A} (l : list A) : forall i j a b,
  nth_error l i = Some a -> nth_error l j = Some b -> (i <= j)%nat -> In (a, b) (pairs_of l).
Proof.
  induction l as [| x l IH]; intros [| i] j a b First Second Order; try discriminate; apply in_or_app.
  - left. injection First as ->. eapply in_map, nth_error_In, Second.
  - right. destruct j as [| j]; [lia|]. apply (IH i j); auto. lia.
Qed.

Section Rings.
  Variables (k : kernel) (X : execution) (masks : list expr).
  Local Notation L := (launch_of X).

  Hypothesis executed : executes X k.
  Hypothesis converges : forall e f, ~ (misses X e (thread_of f) /\ misses X f (thread_of e)).
  Hypothesis names_itself : forall e s g n, arrival X e s g n -> names g (thread_of e) (thread_of e).
  Hypothesis nested : Forall contradictory (nesting_goals k masks).
  Hypothesis masks_listed : forall e s mask what n, arrival X e s (Lanes mask what) n ->
    exists m v, In m masks /\ eval (context_of L (thread_of e)) v m = mask.

  (** Counts from the narrowest mask up to the whole block. *)
  Definition has_width (t : thread) (g : group) (width : nat) : Prop :=
    match g with
    | WholeBlock => width = S (length masks)
    | Lanes mask _ => exists i m v, nth_error masks i = Some m /\ eval (context_of L t) v m = mask /\
      (i + width = length masks)%nat
    end.

  Lemma some_width e s g n : arrival X e s g n -> exists width, has_width (thread_of e) g width.
  Proof.
    destruct g; [now eexists|]. intros (m & v & [i Nth]%In_nth_error & Mask)%masks_listed.
    assert (i < length masks)%nat by (apply nth_error_Some; congruence). exists (length masks - i)%nat, i, m, v.
    repeat split; auto. lia.
  Qed.

  Lemma wider_names_back t u g h narrow wide : launched L t -> launched L u -> names g t t -> names g t u ->
    names h u u ->
    has_width t g narrow -> has_width u h wide -> (narrow <= wide)%nat -> names h u t.
  Proof.
    intros First Second Own [Block Names] Theirs Narrow Wide Order. split; [auto|].
    destruct h as [| other ?]; [exact I|].
    destruct Wide as (i & a & w & NthA & <- & ?). destruct g as [| own ?]; [simpl in Narrow; lia|].
    destruct Narrow as (j & b & v & NthB & <- & ?), Names as [Warp Lane], Own as (_ & _ & Own),
      Theirs as (_ & _ & Theirs).
    split; [auto|]. destruct (Z.eq_dec (rank t) (rank u)) as [Same | Different]; [unfold lane_of in *;
      now rewrite Same|].
    pose proof (Forall_each _ _ _ _ nested (pairs_in_order _ _ _ _ _ NthA NthB ltac:(lia))) as Goal.
    cbv beta iota in Goal.
    destruct (names_every_lane a) eqn:Full.
    { rewrite (is_constant_eq _ _ Full). apply Z.ones_spec_low, Z.mod_pos_bound. lia. }
    pose proof (launch_admitted _ _ executed) as Admits.
    assert (Lanes : forall y x, eval (context_of L y) x lane_term = lane_of y /\
      eval (context_of L y) x warp_term = warp_of y)
      by (intros; unfold lane_term, warp_term; cbn [eval]; now rewrite (rank_term_eval k _ Admits)).
    apply not_false_is_true. intros Absent. apply (Forall_inv Goal (context_of L t) (joint (context_of L u) v w)).
    apply Forall_app. split; [| apply true_of_pair_app; eauto using in_one_block_holds, two_threads_hold].
    repeat constructor; [| | | | apply alike_holds; now rewrite !(proj2 (Lanes _ _))];
      rewrite ?holds_negation, has_lane_holds, ?of_first_eval, ?of_second_eval, (proj1 (Lanes _ _)); congruence.
  Qed.

  Theorem someone_is_running (running : thread -> Prop) t : blocked X t ->
    (forall u, launched L u -> block u = block t -> In Returned (trace X u) \/ blocked X u \/ running u) ->
    exists u, block u = block t /\ running u.
  Proof.
    intros Blocked. pose proof Blocked as (? & (s & g & n & Arrival & _) & _).
    destruct (some_width _ _ _ _ Arrival) as [width Width]. simpl in Width. clear x.
    revert t s g n Blocked Arrival Width.
    induction width as [width IH] using lt_wf_ind. intros t s g n (u & Misses & Running) Arrival Width Each.
    pose proof Misses as (? & ? & ? & Same & Launched & Names & _).
    destruct (arrival_unique _ _ _ _ _ _ _ _ Arrival Same) as (-> & -> & ->).
    pose proof (eq_sym (proj1 Names)) as Block.
    simpl in Block, Names. destruct (Each u Launched Block) as [| [Blocked |]]; [contradiction | | eauto].
    pose proof Blocked as (_ & (s' & h & m & Theirs & _) & _). destruct (some_width _ _ _ _ Theirs) as [other Other].
    destruct (Nat.lt_ge_cases other width) as [Narrower | Wider].
    - rewrite <- Block in *. eapply IH; eassumption.
    - destruct (converges (last_of X t) (last_of X u)). split; [assumption|]. eapply misses_back; try eassumption.
      apply (wider_names_back t u g h width other); auto.
      + destruct Arrival as [(? & ? & ? & Action) _]. now apply (action_launched _ _ executed) in Action.
      + apply (names_itself _ _ _ _ Arrival).
      + apply (names_itself _ _ _ _ Theirs).
  Qed.
End Rings.
