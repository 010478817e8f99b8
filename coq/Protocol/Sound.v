(** The checker for kernels that synchronise through atomics, and its soundness ([protocol_safe]).

    [Proof.Sound] shows that every race is between two deferred sites. Take a first race in time: a
    script then shows, from the events before it, that its two accesses are ordered or apart after all. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Import Proof.GeneratorSound.
From Cuq Require Export Proof.Sound Protocol.Script.
Import ListNotations.
Local Open Scope Z_scope.

Record deferred_pair :=
  DeferredPair { first_site : site; second_site : site; within_block : bool; argument : list command }.

Record protocol := Protocol {
  remembered : list key;            (* the registers and ghosts that descriptions follow *)
  loop_hints : list loop_hint;
  lemmas : list claim;
  deferred_pairs : list deferred_pair
}.

Definition covers_pair (one_block : bool) (s s' : site) (x : deferred_pair) : bool :=
  Pos.eqb (first_site x) s && Pos.eqb (second_site x) s' && eqb (within_block x) one_block.

Definition deferred_to (P : protocol) (one_block : bool) (s s' : site) : bool :=
  existsb (covers_pair one_block s s') (deferred_pairs P).

Definition claim_of (x : deferred_pair) : claim :=
  let placement := if within_block x then same BlockNumber 0 1 else Not (same BlockNumber 0 1) in
  Claim (bears (operation_at (first_site x)) 0 :: bears (operation_at (second_site x)) 1 :: placement :: first_race
    0 1)
    (Num 0) (argument x).

(** [r] describes the threads. *)
Definition script_goals (k : kernel) (r : result) (rules : rule -> list (list term)) (claims : list claim) :
  list goal :=
  let as_condition := compile (is_flat k BlockDim) (is_flat k GridDim) in
  map (fun g => g ++ one_thread k) (goals r) ++ map (fun b =>
    map as_condition (supposed b)) (claims_leaves rules [] claims).

Definition protocol_goals (counters : list site) (k : kernel) (P : protocol) : list goal :=
  let r := describe remember (body k) (remembered P) (loop_hints P) in
  script_goals k r (alternatives k (steps r) counters) (lemmas P ++ map claim_of (deferred_pairs P)).

Definition certifies_protocol counters k (C : certificate) why (P : protocol) why_else : bool :=
  certifies (deferred_to P) k C why && all_refuted (protocol_goals counters k P) why_else.

Lemma events_described k X followed hints :
  let r := describe remember (body k) followed hints in
  executes X k -> Forall contradictory (map (fun g => g ++ one_thread k) (goals r)) ->
  forall e, happens (graph_of X) e -> exists v, has_description k (steps r) X e v.
Proof.
  intros r runs_ closed e real_. pose proof (happens_launched _ _ runs_ _ real_) as running.
  destruct (threads_run _ _ runs_ (thread_of e)) as [now [log logged]%runs_logged].
  destruct (describe_sound _ remember _ followed hints _ _ logged) as [actions_ fitting].
  { rewrite Forall_map in closed. revert closed. apply Forall_impl. intros g absurd v true_.
    eapply absurd, Forall_app. split; [eassumption | apply one_thread_holds; [apply runs_ | assumption]]. }
  apply happens_index in real_. rewrite <- actions_, map_length in real_.
  destruct (nth_error log (index_of e)) as [m|] eqn:found; [| apply nth_error_None in found; lia].
  apply nth_error_split in found as (past & rest & -> & index).
  destruct (fitting past m rest eq_refl) as (d & v & listed & fit).
  pose proof logged as whole. apply log_faithful, Forall_app in logged as [earlier_ now_%Forall_inv].
  rewrite map_app in actions_. destruct (event_in X _ _ _ _ (eq_sym actions_)) as [action before_].
  rewrite map_length, index in *. exists v, d, past, m. destruct e. eauto 8.
Qed.

Lemma script_goals_sound {k descriptions counters S} (given : set_up k descriptions counters S) r rules claims :
  Forall contradictory (script_goals k r rules claims) -> (forall W one, real S W -> @valid S W (rules one)) ->
  Forall (fun c => never S (impossible c)) claims.
Proof.
  intros [_ closed]%Forall_app valid_. apply (claims_sound S _ valid_ _ []); [constructor|].
  rewrite Forall_map in closed. revert closed. apply Forall_impl. intros b absurd W real_ true_.
  apply (absurd (context_of (launch_of (run S)) (Thread 0 0 0)) (valuation_of S W)), Forall_map.
  revert true_. apply Forall_impl. intros t. unfold holds. rewrite states_value.
  rewrite (compile_value k S); [trivial | apply given | apply (is_launched given real_)].
Qed.

Lemma deferred_pair_applies k descriptions counters S P e f s s' :
  set_up k descriptions counters S -> Forall (fun x => never S (impossible (claim_of x))) (deferred_pairs P) ->
  race (graph_of (run S)) e f -> (time S e <= horizon S)%nat -> (time S f <= horizon S)%nat ->
  access_site (run S) e = Some s -> access_site (run S) f = Some s' ->
  deferred_to P (block (thread_of e) =? block (thread_of f)) s s' <> true.
Proof.
  intros given claimed racing soon soon' site site' (x & listed & covered)%existsb_exists.
  apply andb_prop in covered as [[first%Pos.eqb_eq second%Pos.eqb_eq]%andb_prop placement].
  assert (marked_ : forall g at_, access_site (run S) g = Some at_ ->
    happens (graph_of (run S)) g /\ mark_of (act (run S) g) = Some (operation_at at_)).
  { intros g at_. rewrite happens_action. unfold access_site, act.
    destruct (action_at _ g) as [[]|]; intros [= <-]. eauto. }
  apply marked_ in site as [], site' as [].
  assert (real_ : real S (fun i => match i with O => e | _ => f end)) by now intros [].
  apply (proj1 (Forall_forall _ _) claimed x listed _ real_). cbn [claim_of impossible]. rewrite first, second.
  do 2 (constructor; [now apply says_bears|]). constructor; [| now apply (race_says given real_)].
  destruct (Z.eqb_spec (block (thread_of e)) (block (thread_of f))), (within_block x); easy.
Qed.

Lemma race_sym G e f : race G e f -> race G f e.
Proof.
  intros (? & (p & offset & ? & ?) & ? & weak & ? & ?). repeat split; try tauto; [auto | now exists p, offset |].
  intros (? & ? & same). apply weak. repeat split; [auto | intuition | intros; symmetry; auto].
Qed.

Theorem protocol_safe_if_unwrapped counters k C why P why_else :
  certifies_protocol counters k C why P why_else = true ->
  race_free_among (fun X => no_load_buffering X /\ never_wrap counters X) k /\ divergence_free k.
Proof.
  intros [[converges_ only_deferred]%certified_but_deferred closed%all_refuted_sound]%andb_prop.
  unfold protocol_goals in closed. pose proof closed as [described_ _]%Forall_app.
  split; [| assumption]. intros X runs_ [(time_ & forwards_ & awaited_ & excused_) unwrapped_].
  set (r := describe _ _ _ _) in *.
  enough (no_early_race_ : forall horizon_ e f, (time_ e < horizon_)%nat -> (time_ f < horizon_)%nat ->
    ~ race (graph_of X) e f)
    by (intros e f; apply (no_early_race_ (S (time_ e + time_ f))); lia).
  induction horizon_ as [| horizon_ no_early_race_]; [lia|]. intros e f soon soon' racing.
  apply (decide_relation k X runs_ (observation (graph_of X))). intros [observes_ ?].
  apply (decide_relation k X runs_ (cause_or_same X)). intros [precedes_ ?].
  apply (choose_for_each k X runs_ (fun _ => 0) (has_description k (steps r) X));
    [intros g real_ none; now apply none, events_described | intros [symbols_ ?]].
  pose (S_ := Interpretation X time_ horizon_ observes_ precedes_ symbols_ (fun _ => false) (fun _ => false)).
  assert (given : set_up k (steps r) counters S_) by now split.
  pose proof (script_goals_sound given _ _ _ closed (fun W one real_ => rule_valid given W real_ one)) as claimed.
  apply Forall_app, proj2 in claimed. rewrite Forall_map in claimed.
  destruct (only_deferred X e f runs_ racing) as (s & s' & site & site' & [deferred_ | deferred_]%orb_prop);
    revert deferred_;
    [| rewrite Z.eqb_sym]; apply (deferred_pair_applies _ _ _ _ _ _ _ _ _ given); simpl; auto using race_sym; lia.
Qed.

Theorem protocol_safe k C why P why_else : certifies_protocol [] k C why P why_else = true ->
  race_free_among no_load_buffering k /\ divergence_free k.
Proof.
  intros [safe converges_]%protocol_safe_if_unwrapped. split; [| assumption].
  intros X runs_ ordered_. apply safe; [assumption|]. split; [assumption | now intros ? ? ? ? ? ? ? ? ? ? []].
Qed.
